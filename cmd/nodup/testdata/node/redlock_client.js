// Takes a lock through one server, while a client of another that shares its keys tries for it.
// The arguments are their URLs, and a prefix for keys.
const assert = require("node:assert/strict");
const Redis = require("ioredis");
const { default: Redlock, ExecutionError } = require("redlock");

async function main(url, otherURL, prefix) {
  const client = new Redis(url);
  const otherClient = new Redis(otherURL);
  const locks = new Redlock([client], { retryCount: 0 });
  const otherLocks = new Redlock([otherClient], { retryCount: 0 });
  const first = prefix + "first";
  const second = prefix + "second";

  const held = await locks.acquire([first, second], 600_000);
  await assert.rejects(otherLocks.acquire([second], 600_000), ExecutionError);
  const extended = await held.extend(3_600_000);
  assert.ok((await otherClient.pttl(first)) > 600_000);
  await extended.release();
  assert.equal(await otherClient.exists(first, second), 0);

  const rival = await otherLocks.acquire([first], 600_000);
  await assert.rejects(locks.release(extended), ExecutionError);
  assert.equal(await client.get(first), rival.value);
  await rival.release();

  await Promise.all([client.quit(), otherClient.quit()]);
  console.log("released");
}

main(...process.argv.slice(2)).catch((error) => {
  console.error(error);
  process.exit(1);
});
