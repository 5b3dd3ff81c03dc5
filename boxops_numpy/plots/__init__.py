"""`charts` plots a report's numbers, and `overlay` draws boxes on a photo. Both need Matplotlib."""
