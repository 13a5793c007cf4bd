"""Tables: files, labels, formulas and fits. Always float64, and the only room that knows pandas."""
