// Shows a pair's pictures. Its strip holds ab, ba and their distance, each at every amount.
(() => {
  const element = (id) => document.getElementById(id);
  const [choice, strength, views] = ["pair", "strength", "views"].map(element);
  const { amounts, pairs } = explorer;
  pairs.forEach((pair, place) => choice.add(new Option(pair.title, place, false, pair.first)));

  function draw(strip, step) {
    const height = strip.height / (3 * amounts.length);
    views.querySelectorAll("canvas").forEach((canvas, view) => {
      [canvas.width, canvas.height] = [strip.width, height];
      canvas.getContext("2d").drawImage(strip, 0, -(view * amounts.length + step) * height);
    });
  }

  function show() {
    const pair = pairs[choice.value];
    const step = strength.valueAsNumber;
    document.querySelectorAll(".chosen").forEach((cell) => cell.classList.remove("chosen"));
    document.querySelectorAll(`[data-pair="${choice.value}"]`).forEach((cell) => cell.classList.add("chosen"));
    element("numbers").textContent = pair.numbers;
    element("amount").textContent = `a = b = ${amounts[step]}`.replace("-", "−");
    element("effect").textContent = pair.strip
      ? `Here Δ is ${pair.deltas[step]}. The scale runs from black at 0 to pale yellow at ${pair.brightest}.`
      : "The page holds pictures only of the pairs with the largest Δ.";
    views.style.visibility = pair.strip ? "" : "hidden";
    if (!pair.strip) return;
    pair.image ??= Object.assign(new Image(), { onload: show, src: pair.strip });
    if (pair.image.complete) draw(pair.image, step);
  }

  document.addEventListener("click", ({ target }) => {
    if (!target.dataset.pair) return;
    choice.value = target.dataset.pair;
    show();
    element("explorer").scrollIntoView({ block: "nearest" });
  });
  choice.oninput = strength.oninput = show;
  document.addEventListener("DOMContentLoaded", show);
})();
