import { ageChart, lineChart } from "./charts.js";
import { showKeys } from "./keys.js";
import { bytes, compact, duration, element, fill, find, percent, term, uptime, whole } from "./text.js";

let last, heard;

const metric = (name) => last.metrics.find((m) => m.name === name);
const valueOf = (name, label) => metric(name)?.samples.find((s) => !label || s.labels[0] === label)?.value;
const sum = (list, of) => list.reduce((total, item) => total + of(item), 0);

function showState(className, text) {
  find("#state").className = className;
  fill(find("#state"), text);
}

function showFigure(id, value, note) {
  fill(find(`${id} .figure b`), value);
  fill(find(`${id} .figure span`), note);
}

function showTiles() {
  const work = last.metrics.find((m) => m.unit), size = valueOf("nodup_state_bytes"), recent = last.history.slice(-3);
  find("#throughput").hidden = !work;
  find("#hits").hidden = !work?.hits;
  find("#size").hidden = size === undefined;
  const tile = (id, value, note, of, format) => {
    showFigure(id, value, note);
    lineChart(find(`${id} .chart`), last.history.map((p) => [p.time, of(p)]), format);
  };
  if (work) {
    const rate = sum(recent, (p) => p.work) / (sum(recent, (p) => p.seconds) || 1);
    tile("#throughput", compact(rate), `${work.unit} a second`, (p) => p.work / p.seconds, compact);
  }
  if (work?.hits) tile("#hits", percent(last.hit_ratio), "repeats in the last minute", (p) => p.work ? p.hits / p.work : null, percent);
  if (size !== undefined) tile("#size", bytes(size), `${compact(valueOf("nodup_live_keys"))} keys`, (p) => p.bytes, bytes);
}

function showAges() {
  const ages = last.stream.ages, horizon = valueOf("nodup_horizon_seconds");
  const aged = sum(ages, (a) => a.dropped), duplicates = valueOf("nodup_events_total", "duplicate");
  ageChart(find("#ages"), ages, horizon);
  fill(find("#ages-note"),
    aged ? "Time since the original, for the whole run. Heights are logarithmic." :
    duplicates ? "The store does not know when these duplicates' originals came." : "No duplicate has been dropped yet.");

  const escaped = valueOf("nodup_escaped_duplicates_total"), say = (className, verdict, aside) => {
    find("#escapes .verdict").className = "verdict " + className;
    fill(find("#escapes .verdict"), ...[verdict].flat());
    fill(find("#escapes .aside"), aside);
  };
  if (escaped === undefined) {
    showFigure("#escapes", "–", "");
    return say("", horizon ? "Not estimated for this kind of job." : "Keys are remembered for ever, so no copy comes too late.", "");
  }
  const limits = `Estimated from a sample of the keys, which is kept for ${duration(10 * horizon)}. Copies that come later, or after a restart, are not seen.`;
  if (!escaped) {
    showFigure("#escapes", "0", "seen");
    return say("good", "No sampled key has come back after the horizon.", limits);
  }
  showFigure("#escapes", "≈ " + compact(escaped), `${percent(escaped / (escaped + duplicates))} of all duplicates`);
  const enough = ages.findLast((a) => a.escaped).seconds;
  say("warn", enough > horizon ?
    ["These came after the horizon. ", element("code", "", `--ttl ${duration(enough)}`), " would cover them."] :
    "These were passed on although they came within the horizon.", limits);
}

function showDifferences() {
  const compared = valueOf("nodup_compared_duplicates_total"), fields = metric("nodup_differing_fields_total")?.samples ?? [];
  find("#differences").hidden = compared === undefined;
  if (compared === undefined) return;
  const differing = fields.length ? valueOf("nodup_differing_duplicates_total") : 0;
  showFigure("#differences", whole(differing), `of ${whole(compared)} compared records differ`);
  const [className, verdict] =
    differing ? ["warn", "They differ in these fields. If they are other events, the key is too narrow, and they are lost."] :
    compared ? ["good", "Each was like its original."] : ["", "No dropped record has been compared yet."];
  find("#differences .verdict").className = "verdict " + className;
  fill(find("#differences .verdict"), verdict);
  fill(find("#differences dl"), ...fields.map((s) => term(element("bdi", "", s.labels[0]), element("b", "", whole(s.value)))));
}

function showCounts() {
  const formatOf = (name) => name.endsWith("_bytes") ? bytes : name.endsWith("_seconds") ? duration : name.endsWith("_ratio") ? (n) => n.toFixed(2) : whole;
  const requests = metric("nodup_requests_total"), shown = last.metrics.filter((m) => m.title && m !== requests);
  // Systems that the job does not use are left out.
  if (requests?.samples.some((s) => s.value)) shown.push({ ...requests, samples: requests.samples.filter((s) => s.value) });
  fill(find("#counts"), ...shown.map((m) => {
    // Samples that differ only in a later label, such as the partition, are added up.
    const groups = Map.groupBy(m.samples, (s) => s.labels?.[0] ?? "");
    return term(m.title, ...[...groups].map(([label, samples]) =>
      element("span", "", element("b", "", formatOf(m.name)(sum(samples, (s) => s.value))), " " + label)));
  }));
}

function show() {
  document.title = `nodup ${last.command}`;
  find("main").hidden = false;
  fill(find("#command"), last.command);
  fill(find("#version"), `nodup ${last.version}`);
  fill(find("#facts"), ...(last.facts ?? []).map((fact) => term(fact.name, fact.value)));
  fill(find("#guarantee"), last.guarantee);
  find("#duplicates").hidden = !last.stream;
  showTiles();
  showCounts();
  showDifferences();
  if (last.stream) showAges();
}

async function refresh() {
  const response = await fetch("api/status", { signal: AbortSignal.timeout(10000) }).then((r) => r.ok ? r.json() : null).catch(() => null);
  find("#gone").hidden = !!response;
  find("main").classList.toggle("stale", !response);
  if (!response) {
    showState("bad", "Gone");
    fill(find("#gone"), "The job does not answer: it has ended, or cannot be reached." + (heard ? ` These figures are from ${heard.toLocaleTimeString()}.` : ""));
    return;
  }
  [last, heard] = [response, new Date()];
  showState(last.not_ready ? "warn" : "good", last.not_ready ? `Not ready: ${last.not_ready}` : `Running for ${uptime(last.seconds)}`);
  show();
  if (last.stream) await showKeys(last.stream).catch(() => {}); // The next refresh says that the job has gone.
}

addEventListener("resize", () => last && show());
for (;;) {
  await refresh();
  await new Promise((resolve) => setTimeout(resolve, 1000));
}
