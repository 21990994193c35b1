# For each data set in sets.csv, print the one-sided p-value of grf's test for heterogeneity.
sets <- read.csv("sets.csv")
p_value <- sapply(split(sets, sets$set), function(data) {
  X <- as.matrix(data[setdiff(names(data), c("y", "z", "set"))])
  grf::test_calibration(grf::causal_forest(X, data$y, data$z, num.trees = 500, seed = 0))[2, 4]
})
write.csv(data.frame(p_value), row.names = FALSE)
