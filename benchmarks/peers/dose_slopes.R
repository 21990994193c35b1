# Fit grf's causal forest, at its defaults, to the dose in train.csv. Print its slopes for test.csv and its CPU seconds.
train <- read.csv("train.csv")
X <- as.matrix(train[setdiff(names(train), c("y", "dose"))])
test <- as.matrix(read.csv("test.csv"))
invisible(loadNamespace("grf"))
time <- system.time({
  forest <- grf::causal_forest(X, train$y, train$dose, num.threads = 1, seed = 0)
  slope <- predict(forest, test, num.threads = 1)$predictions
})
write.csv(data.frame(slope, seconds = time[["user.self"]] + time[["sys.self"]]), row.names = FALSE)
