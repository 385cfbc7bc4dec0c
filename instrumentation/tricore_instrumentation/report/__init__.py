"""One HTML file that explains a run. `builder.make_report` is the entry point.

`content` gathers a run's data, which `pieces`, `events`, `curves` and `flames` thin to fit the `budget`. `page` embeds
it with the scripts of `web/`: plain ES modules with no build step, in which `main.js` lays out the views.
"""
