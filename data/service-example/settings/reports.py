from sqlalchemy import create_engine

engine = create_engine("mysql+pymysql://reports@archive.example/archive", pool_pre_ping=True)
