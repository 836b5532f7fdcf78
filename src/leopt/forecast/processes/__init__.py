"""From a history to the process of a multistage model.

`base` has what every kind shares. `learned` is the default: it fits an `equation` to each entry, and makes
`steps` of them for the coming periods. Those become `lines` in the memory, or the states of a `chain`.
"""
