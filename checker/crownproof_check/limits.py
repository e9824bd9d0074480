"""Limits, all well above real use. Input beyond one is refused at once."""

MODEL_BYTES = 2**31  # after gunzip; also for each weight file
QUERY_BYTES = 2**29
CERTIFICATE_BYTES = 2**35
STEP_BYTES = 2**28
TENSOR_ENTRIES = 2**28  # in any tensor of the model, and in the windows of a convolution or a pool
AXES = 64  # of a tensor, as in numpy, which broadcasts only 32
RESIZED = 2**16  # entries along an axis that is resized
TERMS = 2**18  # summed into one tensor
CONSTANT_BITS = 2**17  # in a constant that is computed from a model or a query
POWER = 64  # the size of an exponent in a model
FLOAT32_RANGE = 2**32  # of the constants and values in a claim about float32
ROUNDINGS = 2**22  # in one sum
NESTING = 100  # of brackets in a query
LITERAL_DIGITS = 10_000  # in a query's decimal, whose exponent has at most 4
FRACTION_DIGITS = 1_000_000  # in a certificate's number
EXPONENT = 1200  # of a certificate's scales and grids
TABLE_BYTES = 2**32
CELL_DIGITS = 1200  # in a table's decimal, and the size of its exponent
RECORD_DIGITS, DESIGN_DIGITS = 10_000, 100_000  # in a statistical record's numbers
SAMPLES = 2**40  # in a binomial tail
VOTES = 10**7  # in smoothing; more could tell its noise from ideal noise
