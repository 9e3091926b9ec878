"""The experiments of "Interval-Valued Time Series Classification Using D_K-Distance".

`ivts reproduce` runs them; docs/reproduction.md holds the results.
"""
