"""Linear, integer and conic programs on HiGHS and Clarabel, with every answer checked."""
