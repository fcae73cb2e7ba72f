"""A canonical program as compare looks at it: steps grouped into ops, with rearrangements on the edges between."""
