"""A TMNF decoder written from docs/bitstream.md alone, as evidence that the specification is complete.

It shares no code with the codec, and computes with integers wherever the specification does. Names and clause numbers
are those of the specification.

    conventions  clauses 1 and 2        networks  clauses 7, 8.1 and 8.5    paper    clause 10
    descriptors  clause 3               octree    clauses 8.2 and 8.3       levels   clause 11
    syntax       clause 4               sparse    clause 8.4                decoder  the order of clauses 8 and 10
    entropy      clauses 5 and 6        output    clauses 8.6 and 8.7
    prior        clause 9               motion    clauses 8.8 and 8.9
"""
