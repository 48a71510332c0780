"""`sdfg.kernel`: Python that says what one thread does, traced by the same front end as `sdfg.jit`.

decorator     the function that users call, and the operator that `library.node` gives
launch        which threads run, and their ids
thread        the `t` that the body is given
recording     one trace of the body, as a `library.Kernel`
"""
