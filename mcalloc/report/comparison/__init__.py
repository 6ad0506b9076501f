"""`compare`: a user's returns in, and a ranking of strategies with its errors out."""
