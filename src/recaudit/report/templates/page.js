// Conveniences only: the page is complete without them. Text is always set as text, never parsed.
const all = (selector, root = document) => [...root.querySelectorAll(selector)];

for (const button of all("thead button")) {
  button.addEventListener("click", () => {
    const heading = button.parentElement;
    const table = heading.closest("table");
    const numeric = !heading.classList.contains("t");
    const first = numeric ? "descending" : "ascending";
    const order = heading.ariaSort === first ? (numeric ? "ascending" : "descending") : first;
    const sign = order === "ascending" ? 1 : -1;
    const rows = all("tbody tr", table).map((row) => {
      const cell = row.cells[heading.cellIndex];
      return { row, key: numeric ? parseFloat(cell.dataset.v) : cell.textContent };
    });
    rows.sort((a, b) =>
      numeric ? isNaN(a.key) - isNaN(b.key) || sign * (a.key - b.key) : sign * a.key.localeCompare(b.key),
    );
    for (const other of all("thead th", table)) other.ariaSort = null;
    heading.ariaSort = order;
    table.classList.add("sorted");
    table.tBodies[0].append(...rows.map(({ row }) => row));
  });
}

const filter = document.querySelector("nav input");
filter.hidden = !document.querySelector("table.systems");
filter.addEventListener("input", () => {
  const words = filter.value.toLowerCase().split(/\s+/).filter(Boolean);
  document.body.classList.toggle("filtered", words.length > 0);
  for (const row of all("table.systems tbody tr")) {
    const text = all("td.t", row).map((cell) => cell.textContent.toLowerCase()).join(" ");
    row.hidden = !words.every((word) => text.includes(word));
  }
});

const tip = document.getElementById("tip");
document.addEventListener("pointermove", ({ target, clientX, clientY }) => {
  const label = target.closest?.(".role-mark > [aria-label]")?.getAttribute("aria-label");
  tip.hidden = !label;
  if (!label) return;
  tip.textContent = label;
  tip.style.left = `${Math.max(0, Math.min(clientX + 12, innerWidth - tip.offsetWidth - 20))}px`;
  tip.style.top = `${clientY + 16}px`;
});

addEventListener("beforeprint", () => all("details").forEach((details) => (details.open = true)));
