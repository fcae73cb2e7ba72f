from_variables = None
