"""The polynomials in a box's coordinates that affine forms keep as symbols, and their products.

Each is a product of Chebyshev polynomials, one for each coordinate, and so lies in [-1, 1].
"""

from collections import Counter
from itertools import combinations_with_replacement, product

Powers = tuple[int, ...]
Product = tuple[int, int, int, float]


def basis(n: int, order: int) -> list[Powers]:
    """Return each polynomial's degree in the n coordinates, for total degrees from 1 to `order`."""
    return [
        tuple(axes.count(i) for i in range(n))
        for degree in range(1, order + 1)
        for axes in combinations_with_replacement(range(n), degree)
    ]


def products(n: int, order: int) -> tuple[Product, ...]:
    """Multiply out each pair of polynomials whose product is still of that order.

    An entry (i, j, k, weight) says that polynomial i times polynomial j holds polynomial k with
    that weight, where the k after the last stands for the constant 1.
    """
    polynomials = basis(n, order)
    index = {powers: k for k, powers in enumerate([*polynomials, (0,) * n])}
    table: list[Product] = []
    for (i, first), (j, second) in product(enumerate(polynomials), repeat=2):
        if sum(first) + sum(second) <= order:
            # T[a]·T[b] = (T[a + b] + T[|a - b|]) / 2, in each coordinate.
            choices = [(a + b, abs(a - b)) for a, b in zip(first, second, strict=True)]
            terms = Counter(product(*choices))
            table += [(i, j, index[powers], count / 2**n) for powers, count in terms.items()]
    return tuple(table)
