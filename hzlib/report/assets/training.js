// What training came to, and its course.

const TRAINING_CURVES = {
  progress: ["Progress", "E / N, less the system's mean", "Each system is compared with its own mean over the run, so a fall is a gain."],
  energy_per_site: ["Energy per site", "E / N", "Each step sees other systems, which adds scatter."],
  spread: ["Spread of the local energy", "standard deviation / √N", "It is 0 for an eigenstate."],
  route_entropy: ["Entropy of the routes", "entropy (nats)", "How unsure the model is of the tree's shape."],
  acceptance: ["Acceptance of moves", "accepted share", "Of the Markov chains' proposals."],
  step_walltime: ["Time for a step", "time (s)", "The first steps include compiling."],
};

function trainingAnswer({ init, steps: count, systems, change, kept, checkpoint }) {
  const start = { pretrained: "the pretrained model that hzlib ships", random: "random weights" }[init] ?? `the weights in ${init}`;
  return html("div", { class: "answer" },
    html("p", {}, "Training began from ", html("b", {}, start), ` and made ${plural(count, "step")}.`),
    change === null ? html("p", {}, "Random weights give nothing to compare with. The curve shows its progress.") : html("p", {}, "It ",
      html("b", {}, change ? `${change < 0 ? "lowered" : "raised"} the model's energy by ${written(100 * Math.abs(change), 2)}%` : "did not change the model's energy"),
      `, in the mean over ${plural(systems, "system")} of the pool, before any refinement.`),
    html("p", {}, kept
      ? [html("b", {}, "The trained weights were kept"), ", in train/model.eqx."]
      : [html("b", {}, "The trained weights were not kept"), `: train/model.eqx has those that it began from, and the trained ones are in ${checkpoint}.`]));
}

function showTraining() {
  const { outcome, curves: measured } = data.training;
  const drawn = Object.entries(measured).map(([name, curve]) => {
    const [title, quantity, caption] = TRAINING_CURVES[name];
    const x = { name: "step", label: "step", whole: true }, y = { name, label: quantity, log: name === "step_walltime" };
    return figure(title, caption, curves({ x, y, series: withErrors(y.log ? curve.map((point) => point.slice(0, 2)) : curve) }));
  });
  section("training", html("h2", {}, "Training"),
    outcome ? trainingAnswer(outcome) : note("This training left no record of its outcome. The log of the rule train has it."),
    figures("training", drawn.slice(0, 1)),
    drawn.length > 1 && html("details", {}, html("summary", {}, "More curves, as means over consecutive steps"), figures("training", drawn.slice(1))));
}
