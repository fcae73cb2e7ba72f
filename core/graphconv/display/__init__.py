"""What every report shares: how numbers read, terminal lines, progress and the shell of an HTML page."""
