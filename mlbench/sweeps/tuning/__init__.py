"""`mlbench tune`: finding the fastest contender that is correct."""
