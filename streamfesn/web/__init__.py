"""The status page and the reports: single HTML files, drawn in the browser by one chart code."""
