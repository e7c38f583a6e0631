// Builds orders, passes them through JSON, then groups, sorts and searches them. Yields checksums.
(function () {
  var seed = 1, sum = 0, report = [];
  function randomBelow(bound) {
    seed ^= seed << 13; seed ^= seed >>> 17; seed ^= seed << 5;
    return (seed >>> 0) % bound;
  }
  function mix(value) { sum = (sum * 31 + value) | 0; }
  function mixText(text) { for (var i = 0; i < text.length; i++) mix(text.charCodeAt(i)); }
  function finish(name) { report.push(name + " " + sum); sum = 0; }

  var words = [], orders = [], i;
  for (i = 0; i < 500; i++) words.push(randomBelow(1e9).toString(36));
  function word() { return words[randomBelow(words.length)]; }
  for (i = 0; i < 14000; i++)
    orders.push({ id: i, customer: word(), note: [word(), word(), word()].join(" "),
                  prices: [randomBelow(100), randomBelow(1000), randomBelow(50)] });
  orders = JSON.parse(JSON.stringify(orders));

  function Account(name) { this.name = name; this.total = 0; }
  Account.prototype.add = function (order) {
    this.total += order.prices.reduce(function (a, b) { return a + b; }, 0);
  };
  var accounts = {};
  orders.forEach(function (order) {
    (accounts[order.customer] = accounts[order.customer] || new Account(order.customer)).add(order);
  });
  mixText(JSON.stringify(accounts));
  finish("accounts");

  orders.sort(function (a, b) { return a.prices[1] - b.prices[1] || a.id - b.id; });
  orders.forEach(function (order) {
    mixText(order.note.replace(/(\d+)([a-z])/g, "$2-$1").split(" ")[1].toUpperCase());
  });
  finish("notes");

  function distance(a, b) {
    var row = [], i, j;
    for (j = 0; j <= b.length; j++) row[j] = j;
    for (i = 1; i <= a.length; i++) {
      var diagonal = row[0]++;
      for (j = 1; j <= b.length; j++) {
        var best = Math.min(row[j] + 1, row[j - 1] + 1, diagonal + (a[i - 1] === b[j - 1] ? 0 : 1));
        diagonal = row[j];
        row[j] = best;
      }
    }
    return row[b.length];
  }
  for (i = 1; i < 1300; i++) mix(distance(orders[i - 1].note, orders[i].note));
  finish("distances");
  return report.join("\n");
})();
