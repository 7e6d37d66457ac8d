"""The parts of the `month` benchmark.

life.py      who lives in the made-up house, and what they ask on each day
services.py  the Bot API, the model and the web that they use, which check each piece of work
clock.py     skipping the time in which nothing happens
browser.py   a look at the web chat
"""
