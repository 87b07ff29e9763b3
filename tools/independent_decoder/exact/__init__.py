"""The exact model of attributes. Names and clause numbers are those of docs/attributes-exact.md.

    conventions  clauses 2.1 and 2.2       neighbours  clause 5               mixture     clauses 6.2 to 6.5
    syntax       clauses 3.2 and 3.3       context     clause 6.1             perceptron  clause 7
    cells        clause 4                  decoder     the order of clauses 3 and 6

An array's first index is the point, and the text's indices follow it, unless a docstring says otherwise.
"""
