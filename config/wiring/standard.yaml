# The standard topics: state, reference and command. A section that is left out uses them.
states:
references:
inputs:
