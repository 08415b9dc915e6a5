"""From a formula and a table to matrices: syntax, then factors, then the design."""
