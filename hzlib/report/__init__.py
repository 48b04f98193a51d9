"""Tables, plots and the page. Internal."""
