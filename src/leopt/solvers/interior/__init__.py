"""A primal-dual interior-point method that factors the scenarios side by side.

All second stages have one sparsity pattern. So one elimination order serves them all, and each arithmetic
step is done for several at once. They meet only in the Schur complement of the first stage.
"""
