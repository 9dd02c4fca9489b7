"""Results as people read them: tables, sentences, charts and the HTML page."""
