"""A line on each column, for a reader who has only the page."""

from collections.abc import Collection, Iterable

MEANINGS = {
    "tag": "The system's name.",
    "n_sites": "The number of spins, N.",
    "category": "The input's label for the kind of system.",
    "units": "The unit of all energies, from the input.",
    "sweep": "Shared by the systems of one sweep.",
    "ensemble": "Shared by the systems that differ only in the seed of their disorder.",
    "energy": "⟨H⟩ in the final state, offset included. Unless it is sampled, it is a strict upper "
    "bound on the lowest level of its sector.",
    "energy_per_site": "energy / N.",
    "model_energy": "The energy of the network's own tree, before any refinement.",
    "mc_energy": "The final state's energy again, by Markov chains: a check on energy.",
    "tau": "The autocorrelation time of those chains, in steps.",
    "r_hat": "Split R-hat of those chains. It is near 1 when they agree.",
    "variance": "⟨H²⟩ − ⟨H⟩², which is 0 in an eigenstate.",
    "v_score": "N · variance / (E − offset)². It compares accuracy across systems; 0 is exact.",
    "reference_energy": "A known ground-state energy, from the input or by exact diagonalisation. "
    "It never steers the solver.",
    "relative_gap": "(energy − reference) / |reference|, which is no excitation gap. It is only as "
    "fine as the reference's digits, given with each system.",
    "bond_dimension": "χ: the most states that any bond of the final state keeps.",
    "seconds": "The time spent on this system.",
    "converged": "Whether the solver ended by its own test. If not, a warning says what ran out.",
    "warnings": "What to know before trusting this row.",
    "error": "Why the system failed.",
    "method": "How the result was computed.",
    "shape": "The shape of tree that gave the lowest energy.",
    "sz": "The total S_z of the sector that was asked for.",
    "conserved": "The spin rotations that the final state keeps: SU(2), U(1), Z2 or none.",
    "total_spin": "The state's total spin S.",
    "multiplets": "The most SU(2) multiplets that any bond keeps.",
    "discarded_weight": "The largest weight that a truncation dropped at the final χ.",
    "energy_extrapolated": "The energy continued to infinite χ. An estimate, and not a bound.",
    "extrapolated_in": "The quantity against which the energy was continued to zero.",
    "energies": "The lowest levels, each as often as it is degenerate.",
    "levels": "The lowest levels with their quantum numbers.",
    "gap": "The second level less the first; 0 if the ground state is degenerate.",
    "degeneracy": "How many states were found at the lowest energy.",
    "expectations": "The value of each operator that was named to measure.",
    "tree_energy": "The energy of the plain tree, before projection: a strict upper bound.",
    "effective_samples": "(Σ w)² / Σ w² of the samples behind the projected energy.",
    "site_permutations": "How many permutations of the sites leave H unchanged.",
    "group_order": "The permutations that the projection sums over, times the π rotations.",
    "sector": "The number of the symmetry sector, as --sector takes it.",
    "sector_spin": "The projected state's total spin along the axis that H conserves.",
    "cut": "For MaxCut, the state's mean cut: Σw/2 − energy.",
    "bitstring": "The best sampled assignment. Site 0 is first, and 1 is spin down.",
    "bitstring_cut": "The cut of that assignment.",
    "exchange_energy": "The part of the energy from couplings between two sites.",
    "field_energy": "The part of the energy from fields.",
    "total_sz": "⟨Σ S_i^z⟩.",
    "total_s2": "⟨(Σ S_i)²⟩, which is S(S + 1) in a multiplet.",
    "renyi2": "−ln Tr ρ² of the chosen sites, in nats.",
    "fidelity": "F = |⟨Ψ(λ − δ)|Ψ(λ)⟩|, the overlap with the next lower point of the sweep.",
    "fidelity_susceptibility": "−2 ln F / δ² for the step from the next lower point. It belongs at "
    "fidelity_midpoint, and peaks at a transition. A family has it at the point itself.",
    "fidelity_midpoint": "λ − δ/2, the middle of that step.",
    "family": "The sweep whose one trained model gave this row.",
    "branch": "Which of the family's states is lowest here. A change is a change of its nature.",
    "energy_derivative": "dE/dλ of the whole system, for the swept coupling λ.",
    "structure_factor_peak": "The largest S(q), summed over the spin components.",
    "peak_wavevector": "The q of that peak, in units of π.",
    "axis": "The direction of the field and of the magnetisation.",
    "samples": "How many random vectors the thermal trace has.",
    "refinements": "How many times purification was run with finer settings, to find its error.",
    "broadening": "The standard deviation of the Gaussian that each line is drawn with.",
    "stepped": "Whether the curve is made of exact steps, and not sampled on a grid of fields.",
    "reduced_chi_squared": "χ² of the fit for each degree of freedom: near 1 if the model explains "
    "the data within their errors.",
}
_FOR_EACH_COUPLING = ("energy_derivative", "fidelity_susceptibility")


def meanings(columns: Iterable[str], parameters: Collection[str]) -> dict[str, str]:
    """The line of each column that has one."""
    lines = {
        name: "A swept parameter of the Hamiltonian." if name in parameters else _meaning(name)
        for name in columns
    }
    return {name: line for name, line in lines.items() if line}


def without_coupling(name: str) -> str:
    """A family of two couplings has these derivatives for each, with its name appended."""
    return next((one for one in _FOR_EACH_COUPLING if name.startswith(f"{one}_")), name)


def _meaning(name: str) -> str | None:
    if name.startswith("fit_"):
        return f"The value of {name.removeprefix('fit_')} that fits the measured data best."
    return MEANINGS.get(without_coupling(name))
