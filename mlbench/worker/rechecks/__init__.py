"""Untimed calls that show whether the timed ones compute what the checked one did.

caller   one call on any values, and its results
watch    holding later results against those that the controller checks
probes   what calls on equal or nearly equal values show: state, a cache of results, and kinks
"""
