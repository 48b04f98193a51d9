"""The largest inputs that are read. Each is checked before memory is spent on it."""

from hzlib.systems.names import BadInput

SITES = 10**6
BONDS = 10**7
TERMS = 10**6  # rows of `terms`
FACTORS = 256  # operators in one term
PRODUCTS = 3**10  # products of Sx, Sy and Sz that one term multiplies out to
SPIN = 50
REACH = 10**4  # cells from one end of a bond to the other, or along a skew cluster
MAGNITUDE = 1e300  # of one coupling, so that the sum over all bonds is still finite
FILE_BYTES = 2**30  # after decompression
NESTING = 32
YAML_VALUES = 10**7
ALIASED_VALUES = 10**6  # values that YAML aliases may add to a file
SWEEP_POINTS = 10**5
TERMS_PER_INPUT = 3 * 10**7  # sites and bonds of all the systems in one file or sweep


def check(count: int, limit: int, what: str) -> None:
    """Refuse a count above its limit."""
    if count > limit:
        amount = f"{count:,}" if count < 10**18 else "that many"
        raise BadInput(f"{amount} {what} are more than the limit of {limit:,}. Use fewer.")


def check_size(n_sites: int, n_bonds: int = 0) -> None:
    """Refuse a system with no sites, or with too many sites or bonds."""
    if n_sites < 1:
        raise BadInput("a system needs at least one site.")
    check(n_sites, SITES, "sites")
    check(n_bonds, BONDS, "bonds")
