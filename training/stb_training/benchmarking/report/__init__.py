"""Reports: the scores, tables, figures and HTML page that are made from stored results."""
