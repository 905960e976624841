// Makes charges with Stripe's SDK, as stripe_client.py does.
'use strict';

const readline = require('node:readline');
const Stripe = require('stripe');

async function charge(call) {
  const url = new URL(call.url);
  const stripe = new Stripe(call.token, {
    protocol: 'http',
    host: url.hostname,
    port: url.port,
    maxNetworkRetries: call.retries,
  });
  const options = {};
  if (call.key) options.idempotencyKey = call.key;
  if (call.account) options.stripeAccount = call.account;
  try {
    const made = await stripe.charges.create({currency: 'usd', description: call.order}, options);
    return `charged ${made.id}`;
  } catch (error) {
    return `raised ${error.statusCode} ${error.code}`;
  }
}

async function main() {
  for await (const line of readline.createInterface({input: process.stdin})) {
    console.log(JSON.stringify(await Promise.all(JSON.parse(line).map(charge))));
  }
}

main();
