"""The tables and plots of each kind of report, as the blocks of `outline`. None holds a user's state."""
