// The timeline's page in a real Chromium, written by real runs of oxacc.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { copyFileSync, mkdirSync, mkdtempDisposableSync, readFileSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join, resolve } from "node:path";
import { after, test } from "node:test";
import { pathToFileURL } from "node:url";
import { chromium, type Page } from "playwright-core";

const root = resolve(import.meta.dirname, "../..");
const oxacc = process.env.TESTSUITE_OXACC ?? join(root, "target/debug/oxacc");
const scratch = mkdtempDisposableSync(join(tmpdir(), "oxacc-page-"));
const browser = await chromium.launch({
  executablePath: execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim(),
  args: ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"],
});
after(async () => {
  await browser.close();
  scratch.remove();
});

/** Builds a program and runs it, and opens its timeline. The page must load nothing else, and throw nothing. */
async function open(source: string, trace: string, args: string[]): Promise<Page> {
  const program = join(scratch.path, "program");
  const offload = ["-O2", "-g", "-fno-pie", "-no-pie", "-fopenacc", "-foffload=nvptx-none"];
  execFileSync("gcc", [...offload, source, "-o", program, "-lm"]);
  const env = { ...process.env, ACC_DEVICE_TYPE: "nvidia" };
  execFileSync(oxacc, ["run", "--device", "cpu", "--trace", trace, "--", program, ...args], { env });

  const page = await browser.newPage({ viewport: { width: 1280, height: 720 } });
  page.setDefaultTimeout(120_000);
  const url = pathToFileURL(trace).href;
  page.on("pageerror", (error) => assert.fail(error));
  page.on("request", (request) => assert.equal(decodeURI(request.url()), decodeURI(url)));
  await page.goto(url);
  return page;
}

const status = (page: Page): Promise<string> => page.locator("#status").innerText();
const details = (page: Page): Promise<string> => page.locator("#details").innerText();

async function find(page: Page, text: string): Promise<void> {
  await page.getByLabel("Search").fill(text);
  await page.getByLabel("Search").press("Enter");
}

test("a pipeline can be searched, zoomed and read", async () => {
  const page = await open(join(root, "testsuite/workloads/transfers.c"), join(scratch.path, "a.html"), ["160000"]);
  assert.match(await page.locator("#summary").innerText(), /pipeline#0 \(transfers.c:19\) +128 /);
  const whole = await status(page);

  await page.mouse.move(700, 120);
  await page.mouse.wheel(0, -600);
  await page.waitForFunction((before) => document.querySelector("#status")?.textContent !== before, whole);
  await page.getByRole("button", { name: "Show all" }).click();
  assert.equal(await status(page), whole);

  // Each launch is on the host's track and on its queue's, and the first kernel is loaded once.
  await find(page, "PIPELINE#0");
  assert.match(await status(page), /^257 of \d+ slices/);
  await page.getByLabel("Search").press("Enter");
  const found = await details(page);
  assert.match(found, /name\npipeline#0\ntrack\nhost thread \d+\n[^]*gangs=\d+[^]*transfers.c:19$/);

  // The match is in the middle of the view, and the host's track is the first.
  await page.locator("canvas").click({ position: { x: 100, y: 5 } });
  assert.equal(await details(page), "");
  await page.locator("canvas").click({ position: { x: 740, y: 68 } });
  assert.equal(await details(page), found);
});

test("names with quotes and </script> stay text", async () => {
  const hostile = `'a" </script><script>document.title="taken"</script><!--`;
  const folder = join(scratch.path, hostile);
  mkdirSync(folder, { recursive: true });
  // GCC's own PTX is malformed if the source's path has a double quote.
  const source = join(scratch.path, hostile.replaceAll('"', "'"), "endings.c");
  mkdirSync(dirname(source), { recursive: true });
  copyFileSync(join(root, "testsuite/programs/observe/endings.c"), source);
  const trace = join(folder, "run.html");
  const page = await open(source, trace, ["return"]);
  await find(page, "endings.c");
  assert.ok((await details(page)).includes(`${source}:15`), await details(page));

  // No compiler makes such a kernel name, so one reaches the page through a trace that is merged.
  const [renamed, merged] = [join(folder, "renamed.html"), join(folder, "merged.html")];
  writeFileSync(renamed, readFileSync(trace, "utf8").replaceAll("count#0", JSON.stringify(hostile).slice(1, -1)));
  execFileSync(oxacc, ["merge", "-o", merged, renamed]);
  await page.removeAllListeners("request", { behavior: "wait" });
  await page.goto(pathToFileURL(merged).href);
  await find(page, "</script>");
  assert.ok((await details(page)).includes(hostile), await details(page));
  assert.ok((await page.locator("#summary").innerText()).includes(hostile));
  assert.equal(await page.title(), "oxacc timeline");
});

test("100,000 slices can be searched and zoomed", async () => {
  const source = join(root, "testsuite/programs/observe/endings.c");
  const page = await open(source, join(scratch.path, "large.html"), ["return", "17000"]);
  assert.ok(Number.parseInt(await status(page)) > 100_000, await status(page));
  await find(page, "download counts");
  assert.match(await status(page), /^34000 of /);
  assert.match(await details(page), /bytes\n8192/);
});
