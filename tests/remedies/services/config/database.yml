production:
  adapter: postgresql  # the URL may name another
  url: <%= ENV["RAILS_URL"] %>
  # FIX
