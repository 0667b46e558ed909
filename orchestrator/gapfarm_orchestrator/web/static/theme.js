// Runs before the page is drawn, so that a chosen theme never flashes the other.
document.documentElement.dataset.theme =
  localStorage.getItem("theme") ?? (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light");

matchMedia("(prefers-color-scheme: dark)").addEventListener("change", (system) => {
  localStorage.removeItem("theme");
  document.documentElement.dataset.theme = system.matches ? "dark" : "light";
});

document.addEventListener("click", (event) => {
  if (!event.target.closest("#theme")) return;
  const root = document.documentElement.dataset;
  localStorage.setItem("theme", (root.theme = root.theme === "dark" ? "light" : "dark"));
});
