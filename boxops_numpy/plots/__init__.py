"""Plots of reports, and pictures of boxes. They need Matplotlib."""
