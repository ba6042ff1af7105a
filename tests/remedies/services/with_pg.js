const { Pool } = require("pg");
const pool = new Pool({
  connectionString: process.env.DATABASE_URL,
  // FIX
});
pool.on("error", console.error);

require("./serve")((sql) => pool.query(sql));
