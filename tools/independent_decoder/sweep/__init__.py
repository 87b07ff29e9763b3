"""The sweep mode. Clause numbers are those of docs/sweep-mode.md, but for 4.14, which is the bitstream's.

Arrays have a row for each lane of a batch.
"""
