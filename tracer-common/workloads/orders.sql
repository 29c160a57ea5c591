CREATE TABLE orders (id INTEGER PRIMARY KEY, customer TEXT, item INTEGER, price REAL);
WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 700000)
INSERT INTO orders SELECT i, 'customer ' || (i * 7919 % 50021), i * 31 % 997, i % 1000 / 7.0 FROM n;
CREATE INDEX by_customer ON orders (customer);
SELECT item, count(*), avg(price) FROM orders GROUP BY item ORDER BY 3 DESC LIMIT 5;
SELECT count(*) FROM orders WHERE customer LIKE '%12%' AND price > 50;
SELECT count(*) FROM orders a JOIN orders b USING (customer) WHERE a.item < 100 AND b.price < a.price;
UPDATE orders SET customer = upper(customer) WHERE item % 5 = 0;
