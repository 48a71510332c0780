"""Schedules for matrix products, convolutions and whatever else is a sum over the product of two operands.

`plan.py` decides which way round a product runs, `blocks.py` cuts it up, and `loops.py` writes its loops. `stages.py`
first takes some products apart, and `fused.py` has those that stand among row-wise work.
"""
