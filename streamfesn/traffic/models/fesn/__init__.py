"""The default forecaster: seasonal smoothing in each cell, corrected by a fuzzy echo state network.

What a cell learns, from its own readings alone:

    cell         its state, and the words used for it
    level        the level, and its jumps
    shapes       the shapes of its days
    noise        the typical error
    guess        the first guess, a weighted sum of the shapes
    days_off     how far a day is like a Sunday, from the calendar and the fleet
    regimes      how much of a day is believed, and the shapes' jumps
    learning     all that, put together for an hour and for a day

How it becomes a forecast:

    past         its last four weeks, from the kept history
    like_days    a second guess, from the past days that ran as the last one has
    trend        a third, for a cell that only changes steadily
    misses       what the last day's misses come to
    inputs       what the network is told, by name
    network      the fuzzy rules and their outputs
    forecasting  those, put together for a horizon

What the fleet shares:

    examples     single steps of forecasts, kept to be learned from
    readouts     the network's weights, by RLS, and the intervals' calibration
    prior        where those start
    panel        the cells that they are learned from

`model` is the fleet's entry, and calls the compiled loop of `kernels` through `runner`.
"""
