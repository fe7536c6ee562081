"""Which member of a mix gives each row of an epoch, and which of its rows that is.

Each member has an endless run of its own: *turn* t is row `t % n` in the order of its round
`t // n`. A `Hand` holds the turns that one worker takes in one epoch of the mix.
"""
