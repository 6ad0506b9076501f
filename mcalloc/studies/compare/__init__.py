"""`compare`: a backtest on the user's own data, its verdict, and today's trades.

`options` and `names` import nothing slow, because `mcalloc --help` is made from them.
"""
