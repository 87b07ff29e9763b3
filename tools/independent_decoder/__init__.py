"""A TMNF decoder written from the specification alone, as evidence that the specification is complete.

It shares no code with the codec, and computes with integers wherever the specification does. Names and clause numbers
are those of the specification.

    conventions  clauses 1 and 2           entropy   clauses 5 and 6           points    clauses 8.11 to 8.13
    descriptors  clause 3                  networks  clauses 7, 8.1 and 8.5    prior     clause 9
    syntax       clause 4's structures     octree    clauses 8.2 and 8.3       paper     clause 10
    stream       clause 4.1's groups       sparse    clause 8.4                levels    clause 11
    units        clause 4.1's units        voxels    clauses 8.6 and 8.10      version1  clause 12
    payloads     clauses 4.2 to 4.13       motion    clauses 8.8 and 8.9       decoder   the order of clauses 8 and 10

Those are the clauses of docs/bitstream.md, whose clause 13 is in `attributes`. The packages `exact` and `lossy` follow
docs/attributes-exact.md and docs/attributes-lossy.md.
"""
