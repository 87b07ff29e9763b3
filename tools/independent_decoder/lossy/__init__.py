"""The lossy model of attributes. Names and clause numbers are those of docs/attributes-lossy.md.

    conventions  clause A.1        blocks       clause A.4                 symbols  clause A.7
    payload      clause A.2        butterflies  clause A.5                 decoder  clauses A.6, A.8 and A.9
    prior        clause A.3        view         clauses A.6.1 and A.6.2

An array's first index is the node or the block, and the text's indices follow it.
"""
