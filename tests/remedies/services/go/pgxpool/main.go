package main

import (
	"context"
	"log"
	"net/http"
	"os"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
)

func main() {
	config, err := pgxpool.ParseConfig(os.Getenv("DATABASE_URL"))
	if err != nil {
		log.Fatal(err)
	}
	// FIX
	pool, err := pgxpool.NewWithConfig(context.Background(), config)
	if err != nil {
		log.Fatal(err)
	}
	page := func(response http.ResponseWriter, _ *http.Request) {
		if _, err := pool.Exec(context.Background(), "SELECT 1"); err != nil {
			log.Print(err)
			http.Error(response, "failed", 500)
		}
	}
	server := http.Server{Addr: "127.0.0.1:" + os.Getenv("PORT"), Handler: http.HandlerFunc(page), ReadTimeout: time.Minute}
	log.Fatal(server.ListenAndServe())
}
