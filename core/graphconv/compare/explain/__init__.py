"""Groups the findings by their causes, and puts them into the words of the nets' authors."""
