"""The kinds that are layers of a net: convolutions, products, normalisations, pooling and their like."""
