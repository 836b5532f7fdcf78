"""A compiled branch and bound for the many small integer programs of a second stage.

A call to HiGHS costs milliseconds, however small the program. This takes microseconds a node, on a dense
tableau and without cuts. Every bound and every point is checked against the original matrix. A program that
fails a check, or takes too many nodes, goes to HiGHS.
"""
