"""One HTML file that explains a run. Python gathers and thins the data, and the modules in `web` draw it."""
